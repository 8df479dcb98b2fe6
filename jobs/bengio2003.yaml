# The network of Bengio et al. (2003), mixed with a trigram.
# Data: the Brown corpus, as corpora/brown.zip in github.com/nltk/nltk_data. This writes the paper's
# split and vocabulary: python benchmarks/lm_brown.py brown.zip data/brown
# It has been run on a CPU: docs/language-models.md has the figures.
kind: lm
text: data/brown/train.txt
valid: data/brown/valid.txt
vocabulary: data/brown/vocabulary.txt
tokenizer: whitespace
out: runs/bengio2003
arch: nplm
order: 5
epochs: 12
