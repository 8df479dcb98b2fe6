# An LSTM language model, mixed with a trigram, from your own text. Run it as:
#   raywe run jobs/lm.yaml --set text=corpus.txt
kind: lm
text: data/corpus.txt
out: runs/lm
arch: lstm
max_minutes: 10
