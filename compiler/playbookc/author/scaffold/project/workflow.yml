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
          python -m pip install "git+${PLAYBOOKC_GIT_URL#git+}"
      - run: playbookc check . --strict --format github
      - run: playbookc fmt . --check
      - run: playbookc test . --min-coverage 100
