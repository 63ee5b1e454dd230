# Repository variables choose what a night does. With none set, it runs on GitHub's own runners
# and keeps its results as artifacts. See docs/nightly.md.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

env:
  SHARK_TANK_URL: ${{ vars.SHARK_TANK_URL }}
  SHARK_UPLOAD_URL: ${{ vars.SHARK_UPLOAD_URL }}
  UPLOAD_MODELS: ${{ vars.SHARK_UPLOAD_MODELS == 'true' && '--upload_models' || '' }}

jobs:
  tank:
    if: vars.SHARK_TANK_URL
    runs-on: ${{ vars.RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 300
    permissions:
      contents: read
      id-token: write
    outputs:
      snapshot: ${{ steps.open.outputs.snapshot }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/sign-in
        with:
          gcp_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          aws_role: ${{ vars.AWS_ROLE }}
          aws_region: ${{ vars.AWS_REGION }}
      - id: open
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: |
          shark nightly --open --keep_nothing -m night
          echo "snapshot=$(cat shark_nightly/snapshot)" >> "$GITHUB_OUTPUT"

  models:
    needs: tank
    if: ${{ !cancelled() && needs.tank.result != 'failure' }}
    strategy:
      fail-fast: false
      matrix:
        device: [cpu, cuda, vulkan]
        shard: [1, 2, 3, 4]
    runs-on: ${{ matrix.device != 'cpu' && vars.GPU_RUNNER || vars.RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 300
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/sign-in
        with:
          gcp_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          aws_role: ${{ vars.AWS_ROLE }}
          aws_region: ${{ vars.AWS_REGION }}
      - name: Check this shard, and time it against earlier nights
        env:
          DEVICE: ${{ matrix.device }}
          SHARD: ${{ matrix.shard }}/4
          SNAPSHOT: ${{ needs.tank.outputs.snapshot || 'latest' }}
          GPU: ${{ vars.GPU_RUNNER }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: |
          # Without a GPU, CUDA is only compiled, and lavapipe runs the rows that it can in time.
          only=()
          [ -n "$GPU" ] || case "$DEVICE" in
            cuda) only=(--compile_only) ;;
            vulkan) only=(-m small) ;;
          esac
          shark nightly --run -m night --snapshot "$SNAPSHOT" --parts 14 ${UPLOAD_MODELS:+"$UPLOAD_MODELS"} -- \
            -n auto --cache_limit 4G --device "$DEVICE" --shard "$SHARD" "${only[@]}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.device }}-${{ matrix.shard }}
          path: shark_nightly/part
      # A reproducer holds its model's weights and inputs, and anyone may read a public artifact.
      - if: ${{ failure() && !vars.SHARK_UPLOAD_URL && vars.SHARK_UPLOAD_MODELS == 'true' }}
        uses: actions/upload-artifact@v4
        with:
          name: reproducers-${{ matrix.device }}-${{ matrix.shard }}
          path: shark_tmp
          retention-days: 7

  # The job above has run these rows on cpu.
  devices:
    needs: tank
    if: ${{ !cancelled() && needs.tank.result != 'failure' }}
    strategy:
      fail-fast: false
      matrix:
        rows: [small, pr]
    runs-on: ${{ vars.RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 300
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/sign-in
        with:
          gcp_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          aws_role: ${{ vars.AWS_ROLE }}
          aws_region: ${{ vars.AWS_REGION }}
      - name: Check the named devices, and time those that are not emulated
        env:
          ROWS: ${{ matrix.rows }}
          SNAPSHOT: ${{ needs.tank.outputs.snapshot || 'latest' }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: |
          case "$ROWS" in
            small) tags="night and small" devices=o3,x86-64-v2,x86-64-v3,x86-64-v4,arm64,arm64-sve ;;
            pr) tags="night and pr and not small" devices=o3,x86-64-v3 ;;
          esac
          shark nightly --run -m "$tags" --snapshot "$SNAPSHOT" --parts 14 ${UPLOAD_MODELS:+"$UPLOAD_MODELS"} -- \
            -n auto --cache_limit 4G --device "$devices"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: part-devices-${{ matrix.rows }}
          path: shark_nightly/part
      - if: ${{ failure() && !vars.SHARK_UPLOAD_URL && vars.SHARK_UPLOAD_MODELS == 'true' }}
        uses: actions/upload-artifact@v4
        with:
          name: reproducers-devices-${{ matrix.rows }}
          path: shark_tmp
          retention-days: 7

  # For the dashboard. It cannot fail the night.
  architectures:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    continue-on-error: true
    env:
      SHARK_TANK_URL: ""
      SHARK_UPLOAD_URL: ""
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: shark test -n auto --models tank/architectures.csv --device cpu --cache_limit 4G
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: architectures
          path: shark_results

  close:
    needs: [tank, models, devices, architectures]
    if: ${{ !cancelled() }}
    runs-on: ${{ vars.RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 120
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/sign-in
        with:
          gcp_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          aws_role: ${{ vars.AWS_ROLE }}
          aws_region: ${{ vars.AWS_REGION }}
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          path: parts
      - uses: actions/download-artifact@v4
        continue-on-error: true
        with:
          name: architectures
          path: architectures
      # A hunt's programs are code, so they go from night to night here and not among the results.
      # When the repository's findings change, it starts again from those.
      - uses: actions/cache/restore@v4
        with:
          path: shark_nightly/hunt
          key: hunt-${{ hashFiles('tank/found/hunt.json') }}-${{ github.run_id }}
          restore-keys: hunt-${{ hashFiles('tank/found/hunt.json') }}-
      - name: Merge, compare, upload, move latest if all is green, and hunt
        env:
          SNAPSHOT: ${{ needs.tank.outputs.snapshot }}
          HUNT_BUDGET: ${{ vars.SHARK_HUNT_BUDGET || 600 }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: >
          shark nightly --snapshot "$SNAPSHOT" --parts 14 ${UPLOAD_MODELS:+"$UPLOAD_MODELS"}
          --hunt_budget "$HUNT_BUDGET" --architectures architectures --close parts/*
      - if: ${{ !cancelled() && hashFiles('shark_nightly/results/hunt.zip') }}
        uses: actions/cache/save@v4
        with:
          path: shark_nightly/hunt
          key: hunt-${{ hashFiles('tank/found/hunt.json') }}-${{ github.run_id }}
      - if: ${{ !cancelled() && hashFiles('shark_nightly/results/summary.md') }}
        run: cat shark_nightly/results/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: night
          path: |
            shark_nightly/results
            shark_nightly/site
      - if: ${{ !cancelled() && startsWith(vars.SHARK_UPLOAD_URL, 'gs://') }}
        uses: google-github-actions/setup-gcloud@v2
      - name: Mirror the dashboard
        if: ${{ !cancelled() && hashFiles('shark_nightly/site/index.html') }}
        # Without no-cache, a public page may be last night's for an hour.
        run: |
          from=shark_nightly/site to="${SHARK_UPLOAD_URL%/}/site"
          case "$to" in
            gs://*) gcloud storage rsync --recursive --cache-control=no-cache "$from" "$to" ;;
            s3://*) aws s3 cp --recursive --cache-control=no-cache --no-progress "$from" "$to" ;;
          esac

  newest-iree:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    continue-on-error: true
    env:
      SHARK_TANK_URL: ""
      SHARK_UPLOAD_URL: ""
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: >
          pip install --quiet --upgrade --pre iree-base-compiler iree-base-runtime
          --find-links https://iree.dev/pip-release-links.html
      - run: pytest -n auto --ci --device cpu -m "smoke or small"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: newest-iree
          path: |
            shark_results
            ${{ vars.SHARK_UPLOAD_MODELS == 'true' && 'shark_tmp' || '' }}
