"""What makes an append happen once, however often its procedure is retried or resumed."""
