format: 1
check: compiles
description: The program compiles
hint: Fix the first error first. The later ones often follow from it.
