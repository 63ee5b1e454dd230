name: Set up
description: Install the suite with every framework, QEMU for Arm, and a software Vulkan device if there is no GPU.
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
          sudo apt-get install -y -qq --no-install-recommends libvulkan1 \
            qemu-user-static libc6-arm64-cross libstdc++6-arm64-cross
          if ! nvidia-smi --list-gpus >/dev/null 2>&1; then
            sudo apt-get install -y -qq --no-install-recommends mesa-vulkan-drivers
            # PyPI's torch would fill half of the disk with CUDA.
            export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
          fi
        fi
        pip install --quiet --no-cache-dir --constraint constraints.txt ".[torch,vision,onnx,tf,tflite,jax,gcs,s3]"
