# Word vectors from your own text. Run it as:
#   raywe run jobs/embed.yaml --set corpus=corpus.txt
kind: embed
corpus: data/corpus.txt
out: runs/vectors
