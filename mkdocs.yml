site_name: keras-stream-metrics
site_description: Exact, fast top-k and streaming metrics for Keras 3
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
nav:
  - Getting started: index.md
  - Inputs: inputs.md
  - Definitions: definitions.md
  - Analysis: analysis.md
  - Your own measure: own-measure.md
  - Loops and devices: loops.md
  - Match another tool: other-tools.md
  - From TensorFlow 1: migration.md
  - Troubleshooting: troubleshooting.md
  - Performance: performance.md
  - API reference: api.md
  - Contributing: contributing.md
exclude_docs: |
  *.py
  __pycache__/
  benchmark/table.md
validation:
  anchors: warn
extra_css: [style.css]
hooks: [docs/mathml.py]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_", "!_config$"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
