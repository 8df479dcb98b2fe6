# An alignment of two sets of word vectors, without a dictionary. Run it as:
#   raywe run jobs/align.yaml --set source=en.vec --set target=fr.vec
kind: align
source: data/en.vec
target: data/fr.vec
out: runs/alignment
