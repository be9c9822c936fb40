# A workflow for .github/workflows/. A failed run gets an artifact with a pack of each failed test.
name: test
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: make
      - run: mkdir -p dumps && reverse record --on-failure --pack --timeout 3000 -o dumps/%e.%p -- make check
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: dumps
          path: dumps/
          compression-level: 0
          retention-days: 7
