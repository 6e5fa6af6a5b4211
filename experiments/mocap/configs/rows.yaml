# Each table's rows in the paper's order, with the test MSE that the paper prints for Setup 1 and Setup 2.
main:
  - { label: npODE, method: npode, published: ["22.96", ""], colour: 6 }
  - { label: Neural ODE, method: neural-ode, published: ["22.49 ± 0.88", ""], colour: 5 }
  - { label: ODE2VAE-KL, method: ode2vae-kl, published: ["8.09 ± 1.95", ""], colour: 3 }
  - { label: Latent ODE, method: latent-ode, published: ["5.98 ± 0.28", "31.62 ± 0.05"], colour: 10 }
  - { label: Latent SDE, method: latent-sde, published: ["12.91 ± 2.90", "9.52 ± 0.21"], colour: 2 }
  - { label: Latent Approx SDE, method: latent-approx-sde, published: ["7.55 ± 0.05", "10.50 ± 0.86"], colour: 8 }
  - { label: ARCTA, method: arcta, published: ["7.62 ± 0.93", "9.92 ± 1.82"], colour: 7 }
  - { label: NCDSSM, method: ncdssm, published: ["5.69 ± 0.01", "4.74 ± 0.01"], colour: 4 }
  - { label: SDE matching, method: sde-matching, published: ["5.20 ± 0.43", "4.26 ± 0.35"], colour: 11 }
  - { label: "Latent NSF, as published", method: latent-nsf-paper, published: ["8.62 ± 0.32", "3.41 ± 0.27"], colour: 1 }
  - { label: "Latent NSF, ours", method: latent-nsf, colour: 0 }
  - { label: "Reference: zero", method: reference/zero, colour: 9 }
  - { label: "Reference: nearest training walk", method: reference/nearest, colour: 12 }
  - { label: "Reference: template", method: reference/template, colour: 13 }
ablations:
  - { label: "λ = 1, both directions, K = 3", method: latent-nsf-paper, published: ["", "3.41 ± 0.27"] }
  - { label: "λ = 0.001", method: latent-nsf-paper+lambda=0.001, published: ["", "4.08 ± 0.46"] }
  - { label: "λ = 0.003", method: latent-nsf-paper+lambda=0.003, published: ["", "3.77 ± 0.37"] }
  - { label: "λ = 0.01", method: latent-nsf-paper+lambda=0.01, published: ["", "3.73 ± 0.48"] }
  - { label: "λ = 0.03", method: latent-nsf-paper+lambda=0.03, published: ["", "3.36 ± 0.25"] }
  - { label: "λ = 0.1", method: latent-nsf-paper+lambda=0.1, published: ["", "3.43 ± 0.29"] }
  - { label: "λ = 0.3", method: latent-nsf-paper+lambda=0.3, published: ["", "3.60 ± 0.33"] }
  - { label: "One-step to two-step only", method: latent-nsf-paper+forward-only, published: ["", "3.66 ± 0.50"] }
  - { label: "Two-step to one-step only", method: latent-nsf-paper+reverse-only, published: ["", "3.48 ± 0.46"] }
  - { label: "Bridge untrained", method: latent-nsf-paper+untrained-bridge, published: ["", "261.82 ± 124.57"] }
  - { label: "Simultaneous", method: latent-nsf-paper+simultaneous, published: ["", "3.59 ± 0.61"] }
  - { label: "K = 1", method: latent-nsf-paper+k=1, published: ["", "3.35 ± 0.39"] }
  - { label: "K = 5", method: latent-nsf-paper+k=5, published: ["", "3.68 ± 0.40"] }
  - { label: "K = 10", method: latent-nsf-paper+k=10, published: ["", "3.59 ± 0.38"] }
solvers:
  - { label: "Latent SDE, Euler at 0.01", method: latent-sde/dt=0.01, published: ["12.9", "10.1"] }
  - { label: "Latent SDE, Euler at 0.1", method: latent-sde/dt=0.1, published: ["12.9", "9.7"] }
  - { label: "Latent SDE, Euler at 0.5", method: latent-sde/dt=0.5, published: ["12.8", "31.3"] }
  - { label: "Latent SDE, Euler at 1", method: latent-sde/dt=1, published: ["13.3", "281.3"] }
  - { label: "Latent NSF, as published", method: latent-nsf-paper, published: ["8.62 ± 0.32", "3.41 ± 0.27"] }
  - { label: "Latent NSF, ours", method: latent-nsf }
