# The network of Bengio et al. (2003) on the Brown corpus, mixed with a trigram. First write the
# paper's split and vocabulary: python benchmarks/lm_brown.py brown.zip data/brown
kind: lm
text: data/brown/train.txt
valid: data/brown/valid.txt
vocabulary: data/brown/vocabulary.txt
tokenizer: whitespace
out: runs/bengio2003
arch: nplm
order: 5
epochs: 12
