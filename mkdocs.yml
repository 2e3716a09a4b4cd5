site_name: xsampler
site_description: One sampling rule, the same training in PyTorch and MindSpore
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from a folder

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from the internet.
  navigation_depth: 2
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: /build_tools/
not_in_nav: /source/
hooks: [docs/build_tools/linked_files.py]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., backends]
          options:
            extensions: [docs/build_tools/doctests.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            line_length: 88

nav:
  - Home: index.md
  - Jobs:
      - Port to MindSpore: jobs/port.md
      - jobs/replace-distributed-sampler.md
      - jobs/ddp.md
      - jobs/ascend.md
      - jobs/balance.md
      - jobs/pretrain.md
      - jobs/many-files.md
      - jobs/resume.md
  - Projects:
      - projects/mindformers.md
      - projects/mindyolo.md
      - projects/mindcv.md
      - projects/mindocr.md
      - projects/huggingface.md
      - projects/llama-factory-and-ms-swift.md
      - projects/sentence-transformers.md
      - projects/timm-and-mmengine.md
  - 中文:
      - 迁移到 MindSpore: jobs/port.zh-CN.md
      - jobs/ascend.zh-CN.md
      - projects/mindformers.zh-CN.md
      - projects/mindyolo.zh-CN.md
  - Manual:
      - plans.md
      - combining.md
      - tokens.md
      - lengths.md
      - augmentation.md
      - streams.md
      - updates.md
      - pytorch.md
      - mindspore.md
      - data.md
      - label-files.md
      - checks.md
      - blind-spots.md
      - formats.md
      - benchmarks.md
      - architecture.md
  - API reference:
      - api/plans.md
      - api/streams.md
      - api/data.md
      - api/checks.md
      - api/pytorch.md
      - api/mindspore.md
      - api/extending.md
