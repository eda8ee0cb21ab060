# A tag vX.Y.Z publishes the binaries, images and charts. The variable REGISTRY names the place, as
# HOST/OWNER, and the secrets REGISTRY_USER and REGISTRY_PASSWORD log in to it.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  build:
    strategy:
      matrix:
        include:
          # Their glibc is older than the images'.
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version of the crates and the charts
        run: |
          grep -x "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          for chart in charts/*/Chart.yaml; do grep -x "version: ${GITHUB_REF_NAME#v}" "$chart"; done
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install -y libclang-dev libkrb5-dev
      - run: cargo build --profile dist --locked --features kerberos
      - run: target/dist/howdah demo LICENSE
      - name: Pack the binary
        run: |
          mkdir dist binary && cp target/dist/howdah LICENSE binary && ln -s howdah binary/kubectl-howdah
          tar -czf "dist/howdah-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" -C binary .
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.arch }}", path: dist}
      - name: Push the images
        env: {USER: "${{ secrets.REGISTRY_USER }}", PASSWORD: "${{ secrets.REGISTRY_PASSWORD }}"}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USER" --password-stdin <<<"$PASSWORD"
          for image in howdah howdah-java; do
            docker build --file images/Dockerfile --build-context binary=binary --target "$image" \
              --tag "$REGISTRY/$image:${GITHUB_REF_NAME#v}-$ARCH" --push .
          done

  publish:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Join the images' architectures, and push the charts
        env: {USER: "${{ secrets.REGISTRY_USER }}", PASSWORD: "${{ secrets.REGISTRY_PASSWORD }}"}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USER" --password-stdin <<<"$PASSWORD"
          for image in howdah howdah-java; do
            tag=$REGISTRY/$image:${GITHUB_REF_NAME#v}
            docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
          done
          sed -i -E "s#^(  (daemons|java): )#\1$REGISTRY/#" charts/howdah-operator/values.yaml
          helm package charts/* --destination dist
          for chart in dist/*.tgz; do helm push "$chart" "oci://$REGISTRY/charts"; done
      - name: Make the release
        env: {GH_TOKEN: "${{ github.token }}"}
        run: |
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/* SHA256SUMS
