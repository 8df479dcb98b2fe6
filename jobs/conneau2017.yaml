# The recipe of Conneau et al. 2017, "Word Translation Without Parallel Data". It is meant for a
# GPU: one trial takes hours on a CPU.
# Data: fastText's Wikipedia vectors, wiki.en.vec and wiki.fr.vec. To score the result, give MUSE's
# en-fr.5000-6500.txt as test_dictionary.
# It has been run only for a few steps, and never on those vectors.
#
#   raywe run jobs/conneau2017.yaml --set source=wiki.en.vec --set target=wiki.fr.vec
kind: align
source: wiki.en.vec
target: wiki.fr.vec
out: runs/conneau2017

method: adversarial
limit: 200000
normalize: 0
trials: 2 # The paper runs one. A second seed lets the verdict confirm it.

adversarial:
  copies: 1
  words: 50000
  dim: null
  start: identity
  hidden: 2048
  layers: 2
  dropout: 0.1
  smoothing: 0.2
  input_scale: null
  frequency_weight: 0
  batch: 32
  epochs: 5
  epoch_steps: 31250 # A million words.
  criterion_words: 10000
  critic_steps: 5
  optimizer: sgd
  critic_rate: 0.1
  map_rate: 0.1
  decay: 0.95
  shrink: 0.5
  beta: 0.01

# Only seeds differ between trials.
search:
  adversarial.dropout: {choice: [0.1]}

mapping: procrustes
refine: 5
refine_words: 15000
retrieval: csls
