# A BiLSTM-CRF tagger from CoNLL-U or BIO. Run it as:
#   raywe run jobs/tagger.yaml --set data=train.conllu
kind: tagger
data: data/train.conllu
out: runs/tagger
