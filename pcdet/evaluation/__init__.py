"""Average precision of detections against labels."""
