def to_picture(batch):
    first = batch.data[0].cpu().float()
    first.sub_(first.min()).div_(first.max() + 1e-6)
    return (first.permute(1, 2, 0).numpy() * 255).astype("uint8")
