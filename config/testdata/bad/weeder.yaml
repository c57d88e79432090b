watchDuration: 0s  # error: watchDuration: must be more than zero
servicesAndDependantSelectors:
  a:
    podSelectors:
    - {}  # error: servicesAndDependantSelectors.a.podSelectors[0]: an empty selector
  b: {}  # error: servicesAndDependantSelectors.b.podSelectors: there is no selector
