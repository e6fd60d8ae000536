import quantsel as qs


@qs.feature
def swing(bars):
    """The mean range of ten bars."""
    return (bars["high"] / bars["low"]).rolling(10).mean()
