repo:
  namespace: oxshmem
  api: v2.0
