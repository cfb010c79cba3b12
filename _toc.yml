format: jb-book
root: book/intro
parts:
  - caption: Overview
    chapters:
      - file: notebooks/00_findings
      - file: book/glossary
      - file: book/notation
  - caption: Measuring and attacking
    numbered: 1
    chapters:
      - file: notebooks/01_measuring_correlation
      - file: notebooks/02_adversarial_risk
      - file: notebooks/03_fast_attacks
  - caption: The paper's experiments
    numbered: 1
    chapters:
      - file: notebooks/04_generalization_gap
      - file: notebooks/05_robust_gap
      - file: notebooks/06_layer_dynamics
  - caption: The theory of generalization
    numbered: 1
    chapters:
      - file: notebooks/07_pac_bayes
      - file: notebooks/08_correlated_kl
      - file: notebooks/09_determinant_recursion
  - caption: The theory of robustness
    numbered: 1
    chapters:
      - file: notebooks/10_risk_and_jacobian
      - file: notebooks/11_linear_networks
      - file: notebooks/12_proving_robustness
  - caption: Dependence between features
    numbered: 1
    chapters:
      - file: notebooks/13_feature_marginals
      - file: notebooks/14_copulas
      - file: notebooks/15_dcf_copula
      - file: notebooks/16_log_series
      - file: notebooks/17_unfamiliar_inputs
  - caption: The verdicts on both papers
    numbered: 1
    chapters:
      - file: notebooks/18_what_holds
  - caption: Beyond the papers
    numbered: 1
    chapters:
      - file: notebooks/19_is_tau_a_cause
      - file: notebooks/20_better_measure
      - file: notebooks/21_joining_the_papers
      - file: notebooks/22_certificates
      - file: notebooks/23_audit
  - caption: Reference
    chapters:
      - file: book/bibliography
  - caption: Manual
    chapters:
      - file: book/manual/running
      - file: book/manual/data
      - file: book/manual/training
      - file: book/manual/howto_table
      - file: book/manual/models
      - file: book/manual/sweeps
      - file: book/manual/audit
      - file: book/manual/howto_report
      - file: book/manual/features
      - file: book/manual/howto_copula
      - file: book/manual/howto_density
      - file: book/manual/measures
      - file: book/manual/howto_rank
      - file: book/manual/theory
      - file: book/manual/certificates
      - file: book/manual/formats
      - file: book/manual/benchmarks
      - file: book/manual/api
      - file: book/manual/contributing
