paths:
  .github/workflows/{check,doctor,repackage,runs}.yml:
    ignore:
      # GitHub has these two; actionlint 1.7.12 does not know them.
      - 'property "workflow_(repository|sha)" is not defined in object type'
      # Nor this one, which GitHub has had since May 2026.
      - 'unexpected key "queue" for "concurrency" section'
