site_name: keras-stream-metrics
site_description: Exact, fast top-k and streaming metrics for Keras 3
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
nav:
  - Getting started: index.md
  - Guides:
      - A classifier or tagger: guides/classifier.md
      - A recommender: guides/recommender.md
      - Retrieval: guides/retrieval.md
      - A learning-to-rank table: guides/learning-to-rank.md
      - A language model: guides/language-model.md
      - From TensorFlow 1: guides/tensorflow-1.md
  - Reference:
      - Inputs: inputs.md
      - Definitions: definitions.md
      - Reports: reports.md
      - Your own measure: own-measure.md
      - Loops and devices: loops.md
      - Match another tool: other-tools.md
      - Troubleshooting: troubleshooting.md
      - Performance: performance.md
      - API: api.md
  - Contributing: contributing.md
not_in_nav: benchmark/cases.md
exclude_docs: |
  *.py
  __pycache__/
  benchmark/summary.md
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
