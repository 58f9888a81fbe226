name: ci

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag trial .
      - run: docker run --rm --read-only --network none trial --help

  publish:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      CHART: charts/homelab-autoscaler
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the chart's version
        run: |
          version=$(yq .version "$CHART/Chart.yaml")
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::the tag must be v$version"
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
      - uses: azure/setup-helm@v4
      - name: Publish the chart, with this image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' "$CHART/values.yaml"
          helm package "$CHART"
          helm push "homelab-autoscaler-$VERSION.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
