#!/bin/sh
# Write ca.pem, cert.pem and key.pem, valid for a year, for a scheduler, its workers and its clients.
# Whoever can read key.pem can run code on the cluster.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
if [ -e "$folder/key.pem" ]; then
    echo "$folder/key.pem exists, and a running cluster may depend on it; remove it first." >&2
    exit 2
fi
umask 077
mkdir -p "$folder"
# Dask checks the authority but no host names, so one self-signed certificate serves every role.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -subj /CN=disco-dist \
    -keyout "$folder/key.pem" -out "$folder/cert.pem"
cp "$folder/cert.pem" "$folder/ca.pem"
