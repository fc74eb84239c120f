site_name: agentfn
# `make docs` links the README, docs/ and the files that they name into this folder, so that one link works
# both in the site and among the plain files.
docs_dir: build/manual
site_dir: build/site
exclude_docs: __pycache__/
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # or each page would load fonts from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [docs/site.css]
plugins:
  - search:
      separator: '[\s\-.,()=`"/]+' # so that `agent.using(...)` is found as "using"
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Overview: README.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - docs/guides/tools.md
      - docs/guides/streaming.md
      - docs/guides/memory.md
      - docs/guides/several-agents.md
      - docs/guides/extraction.md
      - docs/guides/jobs.md
      - docs/guides/approvals.md
      - docs/guides/manager-approval.md
      - docs/guides/hooks.md
      - docs/guides/many-users.md
      - docs/guides/terminal.md
      - docs/guides/page.md
      - docs/guides/web.md
      - docs/guides/typed-values.md
      - docs/guides/data-analyst.md
      - docs/guides/coding-agent.md
      - docs/guides/mcp.md
      - docs/guides/mcp-forms.md
      - docs/guides/models.md
      - docs/guides/testing.md
      - docs/guides/production.md
      - docs/guides/tracing.md
      - docs/guides/migration.md
  - Reference:
      - docs/reference/options.md
      - docs/reference/turns.md
      - docs/reference/tools.md
      - docs/reference/events.md
      - docs/reference/errors.md
      - docs/reference/memory.md
      - docs/reference/children.md
      - docs/reference/typed-answers.md
      - docs/reference/jobs.md
      - docs/reference/approvals.md
      - docs/reference/hooks.md
      - docs/reference/users.md
      - docs/reference/commands.md
      - docs/reference/terminal-ui.md
      - docs/reference/page.md
      - docs/reference/web.md
      - docs/reference/repl.md
      - docs/reference/sandbox.md
      - docs/reference/coding.md
      - docs/reference/mcp.md
      - docs/reference/models.md
      - docs/reference/providers.md
      - docs/reference/testing.md
      - docs/reference/runs.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/internals/architecture.md
      - docs/internals/formats.md
      - docs/internals/benchmark.md
