watchDuration: 1m
watchDuration: 2m  # warning: the last one counts
servicesAndDependantSelectors:
  a:
    podSelectors: [{matchLabels: {a: b}}]
    retries: 3  # warning: servicesAndDependantSelectors.a.retries: unknown key, ignored
