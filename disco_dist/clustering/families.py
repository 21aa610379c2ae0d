"""The clusterers that `tune` tries. Of equal candidates, the one from the earlier wins."""

from disco_dist.clustering import dbscan, density_peaks, hdbscan, kmeans, mdcut
from disco_dist.clustering.clusterer import Clusterer

CLUSTERERS: dict[str, Clusterer] = {
    module.CLUSTERER.name: module.CLUSTERER for module in (dbscan, hdbscan, mdcut, kmeans, density_peaks)
}
