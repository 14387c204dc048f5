"""Findings, the policy that turns them into verdicts, and what stored and live judging share."""
