# A GitHub Actions workflow for the repository that holds the declarations. Save it as
# .github/workflows/access.yml, and set the repository variable GRANTD_URL to where you keep the
# tarball from `make dist`. It needs no database and no secret.
name: Access review

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: access-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    defaults:
      run: {shell: bash}
    steps:
      # HEAD is the pull request merged into its base, and HEAD^1 is that base.
      - uses: actions/checkout@v4
        with: {fetch-depth: 2, persist-credentials: false}

      - name: Install grantd
        env:
          GRANTD_URL: ${{ vars.GRANTD_URL }}
        run: |
          mkdir "$RUNNER_TEMP/grantd"
          curl --fail --silent --show-error --location "$GRANTD_URL" | tar -xz --strip-components=1 -C "$RUNNER_TEMP/grantd"
          echo "$RUNNER_TEMP/grantd" >> "$GITHUB_PATH"

      - name: Compare
        run: grantd diff HEAD^1 HEAD -o markdown | tee "$RUNNER_TEMP/access.md" >> "$GITHUB_STEP_SUMMARY"

      # A fork's token cannot comment; its diff is in the job's summary.
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/access.md"

      - name: Validate
        run: grantd validate
