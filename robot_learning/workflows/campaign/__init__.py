"""Test a config, or a trained run, on many drawn plants. docs/campaign.md is its manual."""
