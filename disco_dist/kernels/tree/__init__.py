"""Spanning trees and dendrograms."""
