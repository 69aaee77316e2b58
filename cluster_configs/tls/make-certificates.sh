#!/bin/sh
# Makes a private certificate authority, a key for each of Dask's roles, and Dask's configuration for them.
#
#     ./make-certificates.sh ~/dask-tls
#     export DASK_CONFIG=~/dask-tls/dask.yaml      # on every machine, with the folder at the same path
#     dask scheduler --host head --dashboard-address 127.0.0.1:8787
#     dask cuda worker tls://head:8786 --nthreads 4 --memory-limit 0
#     gibbsflow run --config pipeline.toml --scheduler tls://head:8786
#
# Each end then accepts only a peer that this authority signed for. The dashboard stays plain HTTP.
# The certificates last a year: make a new folder before then.
set -eu
umask 077
mkdir "${1:?Give a new folder for the keys.}"
cd "$1"

certificate() {
    name=$1
    shift
    openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
        -subj "/CN=dask-$name" -keyout "$name.key" -out "$name.pem" "$@"
}

certificate authority -addext keyUsage=critical,keyCertSign
cat >dask.yaml <<END
distributed:
  comm:
    default-scheme: tls
    require-encryption: true
    tls:
      ca-file: "$PWD/authority.pem"
END
for role in scheduler worker client; do
    certificate $role -CA authority.pem -CAkey authority.key -addext basicConstraints=critical,CA:FALSE
    echo "      $role: {cert: \"$PWD/$role.pem\", key: \"$PWD/$role.key\"}" >>dask.yaml
done
rm authority.key # Nothing more can be signed.
