# conda-forge has no Python 3.15 builds of the scientific packages yet, so pip installs them.
name: qlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - ipywidgets
      - jupyterlab
      - matplotlib
      - numba
      - numpy
      - pandas
      - scikit-learn
      - scipy
      - --editable .[dev]
