# Every stage on a small generated sample: needs no download, and runs from any folder.
out: runs/quickstart

source: {lang: en, generated: 100000}
target: {lang: fr, generated: 100000}

embed:
  workers: 2
  dim: 48
  epochs: 5
  sample: 1e-3

translate:
  - dog
  - Bread, cheese, soup.
  - castle

serve:
  port: 0 # Any free port. Add `keep: true` to leave the endpoint up.
