format: 1
check: modelled-speed
description: On the modelled card, it is about as fast as the solution
with: { measure: kernels, full_at: 1.5, zero_at: 4 }
