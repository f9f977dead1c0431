site_name: pirlink
site_dir: build/site
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [host, firmware]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            docstring_options:
              warn_missing_types: false
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guide/run.md
      - guide/board.md
      - guide/sensors.md
      - guide/offline.md
      - guide/flash.md
      - guide/bring-up.md
      - Failures on a board: guide/recovery.md
      - guide/hardware-in-the-loop.md
      - guide/emulation.md
      - guide/virtual-board.md
      - guide/energy.md
      - guide/saving-energy.md
      - guide/compare.md
      - guide/studies.md
      - guide/reproduce.md
      - guide/policies.md
      - guide/testing.md
      - guide/rhythm.md
      - guide/holter.md
      - guide/reports.md
      - troubleshooting.md
  - Reference:
      - reference/api.md
      - reference/recordings.md
      - reference/exports.md
      - reference/run-file.md
      - reference/channels.md
      - reference/cost-tables.md
      - reference/current-traces.md
      - Protocol:
          - reference/protocol/wire-format.md
          - reference/protocol/transports.md
          - reference/protocol/rlnc.md
          - reference/protocol/codec.md
      - glossary.md
  - Internals:
      - architecture.md
      - internals/heart-rate.md
      - internals/link.md
      - internals/log.md
      - internals/ble.md
      - internals/compression.md
      - internals/core.md
      - internals/virtual-board.md
      - development.md
  - Results:
      - results/policies.md
      - results/energy.md
      - results/saving-energy.md
      - results/board.md
      - results/heart-rate.md
      - results/signal-quality.md
      - results/rhythm.md
      - results/beats.md
      - results/core.md
      - results/speed.md
      - results/files.md
      - results/reports.md
      - results/log.md
      - results/endurance.md
