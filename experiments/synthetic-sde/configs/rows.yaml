# Each Lorenz table's rows in the paper's order, with what it prints: KL at each time, and kFLOPs and ms at t = 1.
colours: [nsf, nsf-paper, latent-sde, sde-matching, neural-lsde, neural-gsde, neural-lnsde]
main:
  - { label: "Truth (the estimator's floor)", method: reference/floor }
  - { label: "Latent SDE, SRK at 0.025", method: latent-sde }
  - { label: "Latent SDE, Euler", method: latent-sde/euler, kl: [2.1 ± 0.9, 1.8 ± 0.1, 0.9 ± 0.3, 1.5 ± 0.5], kflops: "3760" }
  - { label: Neural LSDE, method: neural-lsde, kl: [1.3 ± 0.4, 7.2 ± 1.4, 74.5 ± 24.6, 53.1 ± 29.3], kflops: "6699" }
  - { label: Neural GSDE, method: neural-gsde, kl: [1.2 ± 0.4, 3.9 ± 0.3, 20.2 ± 7.6, 14.1 ± 8.4], kflops: "7548" }
  - { label: Neural LNSDE, method: neural-lnsde, kl: [1.7 ± 0.4, 4.6 ± 0.7, 57.3 ± 16.4, 44.6 ± 23.4], kflops: "7548" }
  - { label: "SDE matching, SRK", method: sde-matching }
  - { label: "SDE matching, dt = 0.0001", method: sde-matching/dt=0.0001, kl: [4.3 ± 0.7, 5.3 ± 1.0, 3.4 ± 0.8, 3.8 ± 1.0], kflops: "737354" }
  - { label: "SDE matching, dt = 0.01", method: sde-matching/dt=0.01, kl: [6.3 ± 0.4, 11.7 ± 0.5, 7.9 ± 0.3, 6.0 ± 0.3], kflops: "7520" }
  - { label: "NSF as published, H = 1", method: nsf-paper, kl: [0.8 ± 0.7, 1.3 ± 0.1, 0.6 ± 0.3, 0.2 ± 0.6], kflops: "53" }
  - { label: "NSF as published, H = 0.5", method: nsf-paper/h=0.5, kl: [2.4 ± 1.9, 1.3 ± 0.1, 1.0 ± 0.4, 1.7 ± 1.1], kflops: "105" }
  - { label: "NSF as published, H = 0.25", method: nsf-paper/h=0.25, kl: [1.2 ± 0.7, 1.2 ± 0.1, 0.8 ± 0.4, 1.3 ± 0.8], kflops: "208" }
  - { label: "NSF, ours, H = 1", method: nsf }
  - { label: "NSF, ours, H = 0.5", method: nsf/h=0.5 }
  - { label: "NSF, ours, H = 0.25", method: nsf/h=0.25 }
solvers:
  - { label: "Latent SDE, Euler at 0.003", method: latent-sde/euler-0.003, kflops: "12349" }
  - { label: "Latent SDE, Euler at 0.01", method: latent-sde/euler, kflops: "3760", ms: "148" }
  - { label: "Latent SDE, Euler at 0.03", method: latent-sde/euler-0.03, kflops: "1290" }
  - { label: "Latent SDE, Milstein at 0.01", method: latent-sde/milstein, kflops: "3967", ms: "189" }
  - { label: "Latent SDE, SRK at 0.01", method: latent-sde/srk-0.01, kflops: "37270" }
  - { label: "Latent SDE, SRK at 0.025", method: latent-sde }
  - { label: "Latent SDE, SRK at 0.05", method: latent-sde/srk-0.05 }
  - { label: "Neural LSDE, SRK at 0.01", method: neural-lsde/srk, kflops: "66387" }
  - { label: "Neural GSDE, SRK at 0.01", method: neural-gsde/srk, kflops: "74799" }
  - { label: "Neural LNSDE, SRK at 0.01", method: neural-lnsde/srk, kflops: "74799" }
  - { label: "NSF as published", method: nsf-paper, kflops: "53", ms: "0.30" }
  - { label: "NSF, ours", method: nsf }
segments:
  - { label: "λ = 0", method: nsf-paper+no-flow-loss, kl: ["", 7.9 ± 0.2, "", 22.9 ± 1.8] }
  - { label: "λ = 0.001", method: nsf-paper+lambda=0.001, kl: ["", 3.0 ± 0.2, "", 4.5 ± 0.9] }
  - { label: "λ = 0.01", method: nsf-paper+lambda=0.01, kl: ["", 1.7 ± 0.1, "", 2.1 ± 0.6] }
  - { label: "λ = 0.4, both directions, K = 5", method: nsf-paper, kl: ["", 1.2 ± 0.1, "", 1.2 ± 1.0] }
  - { label: "λ = 0.8", method: nsf-paper+lambda=0.8, kl: ["", 1.3 ± 0.2, "", 1.3 ± 0.6] }
  - { label: "Simultaneous", method: nsf-paper+simultaneous, kl: ["", 1.1 ± 0.1, "", 1.8 ± 1.2] }
  - { label: "K = 1", method: nsf-paper+k=1, kl: ["", 1.1 ± 0.1, "", 1.7 ± 0.6] }
  - { label: "K = 10", method: nsf-paper+k=10, kl: ["", 1.1 ± 0.2, "", 1.2 ± 0.7] }
  - { label: "One-step to two-step only", method: nsf-paper+forward-only, kl: ["", 1.1 ± 0.1, "", 1.4 ± 0.6] }
  - { label: "Two-step to one-step only", method: nsf-paper+reverse-only, kl: ["", 1.2 ± 0.1, "", 1.4 ± 0.7] }
  - { label: "NSF, ours, λ = 0", method: nsf+no-flow-loss }
  - { label: "NSF, ours, λ = 0.1", method: nsf }
