"""Many runs at once: experiments over variants and seeds, their statistics, and tuning."""
