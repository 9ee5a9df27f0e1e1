# The queues and topics that the server of compose.yaml creates or updates at each start. See docs/guide/definitions.md.
# For example, remove the # from the lines below.

#queues:
#  emails:
#    visibility_seconds: 120
#    dead_letter: {queue: emails-dead, max_receives: 5}
#  emails-dead: {}
#topics:
#  orders:
#    subscriptions:
#      billing:
#        filter: {kind: [paid]}
