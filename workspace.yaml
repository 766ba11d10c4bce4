load_from:
  - python_module:
      module_name: lakehouse_assets.definitions
      location_name: lakehouse
