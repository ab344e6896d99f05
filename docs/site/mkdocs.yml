# MkDocs refuses a configuration that lies directly in the folder of its pages.
site_name: streamagg
site_description: Live, exact tables from Kafka topics
docs_dir: ..
site_dir: ../../build/site
exclude_docs: /site/mkdocs.yml
extra_css: [site/style.css]

theme:
  name: material
  font: false # so the site loads nothing from elsewhere
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
  features: [navigation.tabs, navigation.footer, search.highlight, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here:
      - README.md
      - start/jobs.md
      - start/concepts.md
      - start/tutorial.md
      - start/guarantee.md
      - Comparison: start/comparison.md
  - Guides:
      - guides/windows.md
      - guides/upserts.md
      - guides/alerts.md
      - guides/querying.md
      - guides/dashboard.md
      - guides/exporting.md
      - guides/producing.md
      - guides/testing.md
      - guides/embedding.md
      - guides/faust.md
  - Operating:
      - operating/workers.md
      - operating/deploying.md
      - operating/monitoring.md
      - operating/brokers.md
      - operating/security.md
  - Reference:
      - reference/commands.md
      - reference/tables.md
      - reference/aggregates.md
      - reference/custom-aggregators.md
      - reference/expressions.md
      - reference/time.md
      - reference/formats.md
      - reference/queries.md
      - reference/http.md
      - reference/batch.md
      - reference/limits.md
  - Internals:
      - internals/architecture.md
      - internals/protocol.md
      - internals/benchmarks.md
      - internals/development.md
