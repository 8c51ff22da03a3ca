name: Playbooks

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # a backtest compares with the version that a pull request starts from
          persist-credentials: false  # no later step pushes, so none needs the token
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # playbookc is not on PyPI, so a package of that name there would be someone else's.
      - name: Install playbookc
        env:
          # In this file, because a repository's variables do not reach a fork's pull request.
          PLAYBOOKC_GIT_URL: ""
        run: |
          if [ -z "$PLAYBOOKC_GIT_URL" ]; then
            echo "::error::In .github/workflows/playbooks.yml, set PLAYBOOKC_GIT_URL to playbookc's git URL, like https://HOST/OWNER/playbookc.git@TAG"
            exit 1
          fi
          python -m pip install "playbookc @ git+${PLAYBOOKC_GIT_URL#git+}"
      - run: playbookc check . --strict --format github
      - run: playbookc fmt . --check
      - run: playbookc test . --min-coverage 100
      - run: playbookc build . -o bundles
      # To stop a pull request that does harm, add a gate such as `--max-broken 0`.
      - name: Say whether to ship
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          # The past cases are read from this path if it is in the repository, or from this secret.
          DATA: ""
          PLAYBOOKC_DATABASE: ${{ secrets.PLAYBOOKC_DATABASE }}
        run: |
          if [ ! -e "$DATA" ] && [ -z "$PLAYBOOKC_DATABASE" ]; then
            echo "::notice::No backtest was run. Commit the data, or set the secret PLAYBOOKC_DATABASE."
            exit 0
          fi
          for playbook in *.playbook.yaml; do
            against=""
            if git cat-file -e "$BASE:./$playbook" 2>/dev/null; then against="--against=git:$BASE"; fi
            playbookc backtest "$playbook" ${against:+"$against"} --format markdown >> "$GITHUB_STEP_SUMMARY"
          done
