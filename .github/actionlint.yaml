paths:
  .github/workflows/{check,doctor,repackage,runs}.yml:
    ignore:
      # GitHub has these two; actionlint 1.7.12 does not know them.
      - 'property "workflow_(repository|sha)" is not defined in object type'
