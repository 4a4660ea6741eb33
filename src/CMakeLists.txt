# From the bottom up: a folder may use only those before it. ARCHITECTURE.md says what each is for.
foreach(folder IN ITEMS base diag cuda coverage packaging binary manifest host plan lock audit slim run trace compile init pick
    release doctor install project cli)
  add_subdirectory(${folder})
endforeach()
