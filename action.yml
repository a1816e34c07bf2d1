name: Run with faultline
description: Runs an ARM program for Linux or 3DS, explains a crash, and keeps the report

inputs:
  program:
    description: The ELF or 3DSX file
    required: true
  arguments:
    description: The program's arguments, one a line
    default: ""
  options:
    description: faultline's options, quoted as in a shell. Nothing in them is expanded
    default: ""
  artifact:
    description: The name of the artifact that keeps the report. Empty uploads nothing
    default: faultline-report

outputs:
  status:
    description: faultline's exit status
    value: ${{ steps.run.outputs.status }}
  folder:
    description: The folder with report.json, report.html, junit.xml and stderr.txt
    value: ${{ steps.run.outputs.folder }}

# Inputs reach the shell through the environment alone, so they are never read as code.
runs:
  using: composite
  steps:
    - id: find
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action" find'
    - id: cache
      if: steps.find.outputs.key
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.find.outputs.prefix }}
        key: ${{ steps.find.outputs.key }}
    - if: steps.find.outputs.key && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action" build'
    - if: steps.find.outputs.key && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.find.outputs.prefix }}
        key: ${{ steps.find.outputs.key }}
    - id: run
      shell: bash
      env:
        INPUT_PROGRAM: ${{ inputs.program }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/packaging/action" run'
    - if: always() && inputs.artifact && steps.run.outputs.folder
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.folder }}
