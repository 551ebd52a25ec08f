# A version's tag makes a draft release. Started by hand, this only builds and tries the programs.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        # Platforms have the ACP registry's names. The container's glibc is older than the runner's.
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04, container: "rust:1-bookworm" }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { platform: darwin-x86_64, runner: macos-15-intel }
          - { platform: darwin-aarch64, runner: macos-15 }
          - { platform: windows-x86_64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    env:
      ARCHIVE: acpkit-${{ matrix.platform }}.tar.gz
      # Otherwise the program needs the Visual C++ runtime installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        run: cargo install --locked --path host --root installed
      - name: Try it
        run: installed/bin/acpkit prompt survey TODO </dev/null
      - name: Compare its version with the tag
        if: github.event_name == 'push'
        run: test "$(installed/bin/acpkit --version)" = "acpkit ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          cp LICENSE-* README.md installed/bin
          cd installed/bin
          tar -czf "../../$ARCHIVE" -- *
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}
          if-no-files-found: error

  release:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: release/pack-sdks dist
      - run: release/describe.py dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
      - name: Take the notes from the changelog
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { wanted = $2 == version; next } wanted' CHANGELOG.md >notes.md
          test -s notes.md
      - name: Make the draft
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --title "$GITHUB_REF_NAME" --notes-file notes.md
