name: Set up
description: Install the suite with every framework, and a software Vulkan device.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        if command -v apt-get >/dev/null && [ "$RUNNER_ENVIRONMENT" = github-hosted ]; then
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends mesa-vulkan-drivers libvulkan1
          # These runners have no GPU, and PyPI's torch would fill half of their disk with CUDA.
          export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
        fi
        pip install --quiet --no-cache-dir --constraint constraints.txt ".[torch,vision,onnx,tf,tflite,jax,gcs,s3]"
