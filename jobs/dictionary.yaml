# A dictionary from your own two corpora. They should be about similar things; they need not be
# translations of each other. Each section takes the settings of the command of its name.
out: runs/dictionary

source: {lang: en, corpus: data/en.txt}
target: {lang: fr, corpus: data/fr.txt}

embed:
  workers: 1
  subwords: false # true: a better dictionary, and unseen words too, for three times the training.

align:
  method: auto

evaluate:
  dictionary: null # A file of word pairs, to report P@1, P@5 and P@10.

lexicon:
  top: 1

# To translate sentences in context, also train a language model on the target corpus:
# lm: {max_minutes: 10}
