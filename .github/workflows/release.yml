# A tag such as v0.2.0 builds every package, runs the programs, and publishes them with their checksums.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  notes:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag against the version, and take its section of the changelog
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml || { echo "Cargo.toml's version is not $version"; exit 1; }
          awk -v version="$version" '/^## / { inside = $2 == version; next } inside' CHANGELOG.md > notes.md
          [ -s notes.md ] || { echo "CHANGELOG.md has no section for $version"; exit 1; }
      - uses: actions/upload-artifact@v4
        with:
          name: notes
          path: notes.md

  linux:
    needs: notes
    runs-on: ubuntu-24.04
    # The image's C library comes from the builder's apt sources, and Debian's have both processors.
    container: rust:1.95-bookworm
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install the tools
        run: |
          apt-get update -q
          apt-get install -y -q --no-install-recommends python3-venv umoci qemu-user libc6-arm64-cross
          git config --global --add safe.directory "$PWD"
          rustup target add aarch64-unknown-linux-gnu
          python3 -m venv /opt/tools
          /opt/tools/bin/pip install -q -r integration/packaging/requirements.txt
          echo /opt/tools/bin >> "$GITHUB_PATH"
      - run: integration/packaging/build
      - name: Try the packages
        run: |
          sample=(reorder -k .timestamp --range 5s samples/requests.jsonl)
          apt-get install -y -q ./target/dist/*_amd64.deb
          pip install -q target/dist/*x86_64.whl
          tar -xzf target/dist/*-x86_64-linux.tar.gz --strip-components 1 -C /usr/local
          for prefix in /usr /opt/tools /usr/local; do
            "$prefix/bin/streamsort" "${sample[@]}" | cmp - <(sort samples/requests.jsonl)
          done
          tar -xzf target/dist/*-aarch64-linux.tar.gz --strip-components 1 -C /opt
          qemu-aarch64 -L /usr/aarch64-linux-gnu /opt/bin/streamsort "${sample[@]}" | cmp - <(sort samples/requests.jsonl)
      - uses: actions/upload-artifact@v4
        with:
          name: packages-linux
          path: target/dist/streamsort*

  macos:
    needs: notes
    runs-on: macos-15
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the tools
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install -q wheel
      - run: integration/packaging/build
      - name: Try the wheel
        run: |
          pip install -q target/dist/*.whl
          streamsort reorder -k .timestamp --range 5s samples/requests.jsonl | cmp - <(sort samples/requests.jsonl)
      - uses: actions/upload-artifact@v4
        with:
          name: packages-macos
          path: target/dist/streamsort*

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: notes
      - uses: actions/download-artifact@v4
        with:
          pattern: packages-*
          merge-multiple: true
          path: dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package integration/helm --destination dist
          (cd dist && sha256sum streamsort* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/*
