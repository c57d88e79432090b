services:
  a:
    dependantPods:
    - name: everything  # error: services.a.dependantPods[0].selector: an empty selector
