# The ways in which CRB can choose its prototypes: Figure 4 of its paper.
base: [kitti/pv_rcnn_crb]
study:
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    crb_kmeans_seeding: {active.strategy.clustering: kmeans++}
    crb_kmeans: {active.strategy.clustering: kmeans}
    crb_kmedoids: {active.strategy.clustering: kmedoids}
    crb_gmm: {active.strategy.clustering: gmm}
