# A nightly build on GitHub Actions. Copy it to .github/workflows/ in a repository that holds this project.
name: Build the lake

on:
  schedule:
    - cron: "0 4 * * *"
  workflow_dispatch:

concurrency: lake

jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        dataset: [register, sanctions]
    env:
      LAKEHOUSE_URI: ${{ vars.LAKEHOUSE_URI }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      AWS_DEFAULT_REGION: ${{ vars.AWS_DEFAULT_REGION }}
      DAGSTER_DISABLE_TELEMETRY: "1"
      DATASET: ${{ matrix.dataset }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y pkg-config libicu-dev tesseract-ocr-eng
      - run: make setup
      - run: .venv/bin/dagster asset materialize -m lakehouse_assets.definitions --select '*' --partition "$DATASET"
