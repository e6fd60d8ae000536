"""What a run's forecasts and features were worth, beyond its trading verdict."""
